"""``python -m ubix_training``, which is how ``torchrun`` starts ``ubix-train``."""

import sys

from ubix_training.cli import main

sys.exit(main())
