"""How a worker talks to its fork server and to its script processes.

To the fork server, one NUMBER asks and one NUMBER answers, in order:

    FORK, with a socket attached  ->  the new process's pid, or minus an errno
    a pid                         ->  that process's wait status, once it is killed and reaped

To a script process, a step is a line with a count, then that many inputs, a JSON line each.
The answer is a JSON line for each output, then END_OF_STEP.
"""

from struct import Struct

NUMBER = Struct("i")
FORK = 0
END_OF_STEP = b"\0"
