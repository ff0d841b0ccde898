from .protocol import Batch as Batch
from .protocol import Busy as Busy
from .protocol import Entry as Entry
from .protocol import Sink as Sink
from .protocol import Stored as Stored
from .recorder import Recorder as Recorder
