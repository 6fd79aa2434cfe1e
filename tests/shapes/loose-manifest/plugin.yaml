name: loose
description: A provider: its author left out the quotes
