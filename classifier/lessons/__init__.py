"""What users taught. Lessons are the truth; every learned weight is derived from them."""
