"""What runs inside each Python interpreter of a trial. main.py says what is started, and when."""
