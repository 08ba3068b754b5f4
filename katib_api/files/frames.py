"""The frames in which a pod sends a trial's files to its one client.

A request is one frame. Its reply is any number of DATA frames, then END, GONE or FAILED, so that an
error in the middle of a file still has its cause. A client and a pod may be of different releases:
add kinds, and change none.
"""

import struct

# The kind, and the length of the content that follows.
HEADER = struct.Struct("!cI")

# Asks for the list of files, and gets each as a JSON array of its fields.
LIST = b"L"
# Holds a file's name as JSON, and gets its content.
READ = b"R"
DATA, END = b"D", b"E"
# These hold a message.
GONE, FAILED = b"G", b"F"


def frame(kind: bytes, content: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(content)) + content
