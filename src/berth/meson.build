core_sources += files('holder.c', 'life.c', 'orders.c', 'visit.c')
