"""Keep the folders of this machine, which name users and studies, out of a report."""

import os
import re

# From a root up to the last separator. A folder's name may hold spaces, but not end in one.
_FOLDERS = re.compile(
    r"""(?<![^\s'"(=])(?:[A-Za-z]:[\\/]+|\\\\+|[~…]?/|(?:\.\.[\\/]+)+)"""
    r"""(?:(?P<last>[^\s\\/:"<>](?:[^\\/:"<>\n]*[^\s\\/:'"<>])?)[\\/]+)+"""
)


def without_local_paths(text: str) -> str:
    """Let each path start from the working folder, or else from the folder that its file is in.

    That one is kept, as "P1/OD.jpg" and "P2/OD.jpg" differ by nothing else.
    """
    for folder, short in ((os.getcwd(), "."), (os.path.expanduser("~"), "~")):
        if os.path.basename(folder):
            text = re.sub(rf"""(?<![^\s'"(=]){re.escape(folder)}(?![\w-])""", short, text)
    return _FOLDERS.sub(lambda path: f"…/{path['last']}/", text)
