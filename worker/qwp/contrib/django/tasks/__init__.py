"""The backend for `django.tasks`. A task is a followed job, named by its function's path."""
