"""A lock for imports that run in worker threads."""

import threading

# scikit-learn's packages import each other, so two threads that import different ones can each
# receive the other's partially initialised module.
IMPORT_LOCK = threading.RLock()
