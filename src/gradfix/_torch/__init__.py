"""What torch and other libraries do, and what gradfix guesses where it cannot see."""
