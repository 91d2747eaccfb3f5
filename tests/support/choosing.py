from qwp.admin.chosen import Chosen


def choose(selection):
    """The waiting jobs that a command would count before it changes them."""
    chosen = Chosen()
    for page in selection.pages(selection.walk()):
        for entry in page:
            chosen.add(entry.data)
    return chosen
