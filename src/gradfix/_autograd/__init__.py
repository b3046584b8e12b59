"""The autograd graph of a run. Later packages reach it only through `Trace`."""
