"""A learner of one's own: PPO on 6x6. Its network then searches, and meets exact answers.

Paste it into a cell, or run from the repository's folder: python -m docs.examples.ppo
"""

import torch
from torch import nn

from reversi_rl import Games, load_agent, play_match

UPDATES = 500
SIZE, GAMES, STEPS, WIDTH = 6, 256, 16, 256
SQUARES = SIZE * SIZE
CLIP, LAMBDA, ENTROPY = 0.2, 0.8, 0.15


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Linear(3 * SQUARES, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        self.trunk = nn.Sequential(nn.Flatten(), *layers)
        self.policy, self.value = nn.Linear(WIDTH, SQUARES), nn.Linear(WIDTH, 1)

    def forward(self, planes):  # [n, 3, size, size]
        hidden = self.trunk(planes)
        return self.policy(hidden), self.value(hidden)[:, 0].tanh()  # [n, squares], [n]


def judge(planes):
    """A distribution over the legal squares, and the values."""
    logits, values = model(planes)
    illegal = planes[:, 2].flatten(1) == 0
    return torch.distributions.Categorical(logits=logits.masked_fill(illegal, -1e9)), values


@torch.no_grad()
def rollout():
    """Planes, squares, log chances, advantages and returns, each [STEPS * GAMES, ...]."""
    history = []
    for _ in range(STEPS):
        planes = torch.from_numpy(games.observation()).float()
        policy, values = judge(planes)
        squares = policy.sample()
        history.append((planes, squares, policy.log_prob(squares), values, games.step(squares)))

    # The λ-return, from the last step back. `sign` turns it whenever the side changes.
    rows, (_, later) = [], judge(torch.from_numpy(games.observation()).float())
    for planes, squares, log_chances, values, step in reversed(history):
        over, margin, sign = map(torch.as_tensor, (step.over, step.margin, step.sign))
        reward = 0.2 * margin.sign() + 0.8 * torch.tanh(2 * margin / SQUARES)  # as searches count
        returns = torch.where(over, reward, sign * later)
        rows.append((planes, squares, log_chances, returns - values, returns))
        later = torch.lerp(values, returns, LAMBDA)
    return [torch.cat(column) for column in zip(*rows, strict=True)]


def learn(planes, squares, old_log_chances, advantages, returns):
    policy, values = judge(planes)
    ratio = (policy.log_prob(squares) - old_log_chances).exp()
    advantages = advantages / advantages.std()
    gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
    loss = (values - returns).square() - gain - ENTROPY * policy.entropy()
    optimizer.zero_grad()
    loss.mean().backward()
    optimizer.step()


def disc_loss(agent, boards):
    """What its move gives away, on average, if the solver plays both sides from there."""
    solver = load_agent("bestfirst", model, SIZE, exact_empties=20)

    def solved(board):
        while not board.is_over():
            board = board.after(solver.choose(board))
        return board.margin()

    return sum(abs(solved(b) - solved(b.after(agent.choose(b)))) for b in boards) / len(boards)


torch.manual_seed(0)
torch.set_num_threads(1)
model, games = Model(), Games(GAMES, SIZE)
optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
for _ in range(UPDATES):
    samples = rollout()
    for _ in range(2):
        for rows in torch.randperm(STEPS * GAMES).chunk(4):
            learn(*(column[rows] for column in samples))

# Random games, ten plies before their end.
random = load_agent("random", seed=0)
endgames = [b for b in play_match(random, random, 200, SIZE).boards if sum(b.count()) == SQUARES]
for game in endgames:
    for _ in range(10):
        game.undo()

for spec in "policy", "mcts:100":
    agent = load_agent(spec, model, SIZE)
    score = play_match(agent, random, games=100).score
    print(f"{spec}: {score:.0%} against random, disc loss {disc_loss(agent, endgames):.2f}")
