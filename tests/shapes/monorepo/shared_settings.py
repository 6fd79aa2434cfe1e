IS_READY = True
