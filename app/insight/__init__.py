"""Why a case runs as it does: its compiled code, its use of memory, and the machine's ceilings."""
