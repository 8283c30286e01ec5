"""Users' files and frames, read into datasets. A file passes through the packages in this order:

    files     a path or a frame, to bytes and text: archives, encodings, the parts of a folder
    formats   bytes, to a `Table` of named columns, in chunks of cells that have no meaning yet
    labels    the label columns, to what each line says of each label
    rows      the lines of several files, to rows: ids, repeats, a sample
    columns   the other columns, to typed features
    reading   all those steps in turn, for training (a `Dataset`) or for a trained model

`catalogue` reads the files that describe labels, `tools` has what is particular to one tool's exports,
and `results` writes predictions back.
"""
