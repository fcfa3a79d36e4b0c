"""The course's exercises, and their solutions."""
