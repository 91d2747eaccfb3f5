"""One module per contender: its handlers and, run as a program, its producer.

Peers acknowledge after the job, store no results and prefetch where they can.
"""
