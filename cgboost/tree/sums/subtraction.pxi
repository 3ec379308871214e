# Chooses how a tree gets its histograms when each node samples the columns. Either every node adds
# up its own rows in its own columns, or only the smaller of two siblings is added up, but in all
# columns, and the larger is found by subtraction. Lopsided splits, such as those that pick out one
# class of many, favour the second way, and so the choice goes by the shape of the last tree.

cdef enum:  # These are rough costs in cycles.
    STAGED_ROW_COST = 5
    OWN_COLUMN_COST = 4  # For each row, since its code is fetched apart from the others.
    SUMMED_CELL_COST = 3
    BITS_FOR_A_CYCLE = 6  # Of a row's record, since columns with few codes are joined.


cdef void choose_subtraction(Growth growth) noexcept nogil:
    cdef double share = growth.options.max_features, direct = 0, subtracted = 0, cells
    cdef double own_row = STAGED_ROW_COST + OWN_COLUMN_COST * share * growth.table.n_columns
    cdef double whole_row
    cdef const Node* node
    cdef int64_t i, n_added
    if not growth.layout.chooses_subtraction or growth.nodes.count < 2:
        return
    # A sparse table has no records, and never comes this far.
    whole_row = STAGED_ROW_COST + (bits_of(growth.table, 0, growth.table.n_columns)
                                   / <double>BITS_FOR_A_CYCLE)
    for i in range(growth.nodes.count):
        node = growth.node(i)
        if node.slot < 0:
            continue
        n_added = node.total.count
        if i and node == growth.nodes.larger_child(growth.node(node.parent)):
            n_added = growth.node(node.parent).total.count - n_added
            n_added *= growth.nodes.smaller_child(growth.node(node.parent)).slot < 0
        cells = SUMMED_CELL_COST * growth.layout.all_cells(node.coarseness)
        direct += node.total.count * own_row + share * cells
        subtracted += n_added * whole_row + cells
    growth.layout.subtracts = subtracted < direct
