"""Remembers the results of named pure calls, which the libraries' own code computes.

A key covers a call's *data* (files and arrays, by their contents), its *settings* (the other arguments and its
object's state), the code that it can reach, the library's build and the process's numerical state. The flow is in
`calls`.
"""
