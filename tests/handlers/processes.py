import psutil


def has_ended(pid):
    """A zombie counts as ended: in some containers, process 1 never reaps orphans."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
