"""The rules again, slow and obvious, on a dict of cells. The bitboards are held to this."""

DIRECTIONS = [(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c]


def start(size):
    c = (size - 1) // 2
    return {(c, c): "white", (c + 1, c + 1): "white", (c, c + 1): "black", (c + 1, c): "black"}


def other(color):
    return "white" if color == "black" else "black"


def flips(cells, color, cell):
    if cell in cells:
        return []
    flipped = []
    for down, right in DIRECTIONS:
        run, at = [], (cell[0] + down, cell[1] + right)
        while cells.get(at) == other(color):
            run.append(at)
            at = at[0] + down, at[1] + right
        if cells.get(at) == color:
            flipped += run
    return sorted(flipped)


def moves(cells, color, size):
    squares = [(row, col) for row in range(size) for col in range(size)]
    return [cell for cell in squares if flips(cells, color, cell)]


def play(cells, color, cell):
    return cells | dict.fromkeys([cell, *flips(cells, color, cell)], color)


def margin(cells, color, size):
    lead = sum(1 if disc == color else -1 for disc in cells.values())
    empty = size * size - len(cells)
    return lead + empty if lead > 0 else lead - empty if lead < 0 else 0


def solve(cells, color, size):
    """The final margin for `color`, by trying everything."""
    if legal := moves(cells, color, size):
        return max(-solve(play(cells, color, cell), other(color), size) for cell in legal)
    if moves(cells, other(color), size):
        return -solve(cells, other(color), size)
    return margin(cells, color, size)


def name(cell):
    return f"{chr(97 + cell[1])}{cell[0] + 1}"


def cells_of(board):
    squares = [(row, col) for row in range(board.size) for col in range(board.size)]
    return {cell: disc for cell in squares if (disc := board.disc(name(cell)))}
