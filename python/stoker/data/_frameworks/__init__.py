"""What is particular to other libraries: their arrays, their ranks, Keras's data sets and Pillow's decoders."""
