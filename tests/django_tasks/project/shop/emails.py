"""Nothing in the project imports this."""

from django.tasks import task


@task(queue_name="emails")
def email_users(emails, subject):
    return len(emails)
