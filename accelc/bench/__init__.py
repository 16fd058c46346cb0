"""`make bench`: latency on the RTL beside published results, and the time that each tool takes."""
