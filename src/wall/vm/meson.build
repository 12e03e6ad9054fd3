# wall/vm
