"""What `qwp doctor` concludes from what it has read. No I/O."""
