"""Users' files and frames, read into datasets. A file passes through these modules in order:

    files                       a path or a frame, to bytes and text: archives, encodings, the parts of a folder
    formats                     bytes, to a `Table` of named columns, in chunks of cells that have no meaning yet
    label_layouts               the label columns, to `statements` of what each line says of each label
    lineup, repeats, labelled   the lines of several files, to rows: ids, repeats, a sample
    column_types                the other columns' types, guessed from a sample
    columns                     their cells, to typed features: decimal marks and the order of dates are decided here

`training_data` and `later_data` take those steps in turn, for training or for a trained model. `tools` has what is
particular to one tool's exports, and `writers` writes predictions back.
"""
