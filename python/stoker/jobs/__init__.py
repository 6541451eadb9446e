r"""Submits and watches jobs from Python, through the same daemon as the `stoker` command.

>>> from stoker import jobs
>>> client = jobs.Client()
>>> hello = client.wait(client.submit(["echo", "hello"], name="hello"))
>>> hello.state, client.logs(hello)
('succeeded', 'hello\n')

The examples of its classes go on from `client` and `hello`.
"""

from ._client import Client, Error, Job

__all__ = ["Client", "Error", "Job"]
