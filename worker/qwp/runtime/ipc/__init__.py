"""How a supervisor and its executors talk: pipes and shared memory."""
