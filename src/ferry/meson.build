ferry_sources = []
