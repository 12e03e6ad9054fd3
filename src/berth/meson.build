# berth
