"""A tiny transformer in which the clinic's bugs can be planted by name, and tasks for it."""

import torch
import torch.nn.functional as F
from torch import nn

from course_utils.training import train

PAD, VOCAB, WIDTH, LENGTH = 0, 8, 32, 6


class Attention(nn.Module):
    def __init__(self, bugs, causal=False, dropout=0.0, width=WIDTH, num_heads=2):
        super().__init__()
        self.bugs, self.causal, self.dropout, self.num_heads = bugs, causal, dropout, num_heads
        self.W_query, self.W_key, self.W_value, self.out_proj = (
            nn.Linear(width, width) for _ in range(4)
        )
        if "zero start" in bugs:
            for parameter in [*self.W_query.parameters(), *self.W_key.parameters()]:
                nn.init.zeros_(parameter)

    def split(self, x):
        return x.unflatten(-1, (self.num_heads, -1)).transpose(1, 2)

    def forward(self, x, real, memory=None):
        source = x if memory is None else memory
        queries = self.split(self.W_query(x))
        keys, values = self.split(self.W_key(source)), self.split(self.W_value(source))
        root = 1 if "not scaled" in self.bugs else keys.shape[-1] ** 0.5
        if "scaled after the product" in self.bugs:
            self.scores = queries @ keys.mT / root
        else:
            self.scores = (queries / root) @ keys.mT
        if "detached" in self.bugs:
            self.scores = self.scores.detach()

        self.allowed = torch.ones(self.scores.shape, dtype=torch.bool)
        if self.causal:
            self.allowed = self.allowed.tril()
        if "no padding mask" not in self.bugs:
            self.allowed = self.allowed & real[:, None, None, :]

        self.weights = self.softmax(self.scores, self.allowed)
        dropping = self.training or "dropout in eval" in self.bugs
        context = F.dropout(self.weights, self.dropout, dropping) @ values
        return self.out_proj(context.transpose(1, 2).flatten(2))

    def softmax(self, scores, allowed):
        lowest = torch.finfo(scores.dtype).min
        if "softmax over queries" in self.bugs:
            return scores.masked_fill(~allowed, lowest).softmax(dim=-2)
        if "masked after softmax" in self.bugs:
            return scores.softmax(dim=-1) * allowed
        if "mask inverted" in self.bugs:
            return (scores + allowed * -1e9).softmax(dim=-1)
        if "mask inverted and filled" in self.bugs:
            return scores.masked_fill(allowed, -1e4).softmax(dim=-1)
        if "mask of -10,000" in self.bugs:  # no bug, but the smallest value in common use
            return (scores + ~allowed * -1e4).softmax(dim=-1)
        if "minus infinity" in self.bugs:
            return scores.masked_fill(~allowed, -torch.inf).softmax(dim=-1)
        if "mask multiplied" in self.bugs:
            return (scores + ~allowed * -torch.inf).softmax(dim=-1)
        if "mask added" in self.bugs:
            return (scores + (~allowed).to(scores.dtype) * lowest).softmax(dim=-1) * allowed
        return scores.masked_fill(~allowed, lowest).softmax(dim=-1) * allowed


class Model(nn.Module):
    """Gives logits at every position, or with `read` one row of them for each sequence."""

    def __init__(self, *bugs, read=None, num_layers=1, **options):
        super().__init__()
        self.bugs, self.read = bugs, read
        width = options.get("width", WIDTH)
        self.tokens, self.positions = nn.Embedding(VOCAB, width), nn.Embedding(2 * LENGTH, width)
        layers = [Attention(bugs, **options) for _ in range(num_layers)]
        self.layers = layers if "plain list" in bugs else nn.ModuleList(layers)
        self.readout = nn.Linear(width, VOCAB)

    def embed(self, ids):
        if "no positions" in self.bugs:
            return self.tokens(ids)
        if "positions count the pads" in self.bugs:
            return self.tokens(ids) + self.positions(torch.arange(ids.shape[1]))
        real = ids != PAD
        return self.tokens(ids) + self.positions((real.cumsum(dim=-1) - 1).clamp(min=0))

    def forward(self, ids):
        x, real = self.embed(ids), ids != PAD
        for layer in self.layers:
            x = x + layer(x, real)
        logits = self.readout(self.read(x, real) if self.read else x)
        return logits.softmax(dim=-1) if "softmax in the model" in self.bugs else logits


def first(x, real):
    return x[:, 0]


def last(x, real):
    """The last real token, on whichever side the padding is."""
    return x[range(len(x)), (real * torch.arange(x.shape[1])).argmax(dim=-1)]


def mean(x, real):
    return (x * real[:, :, None]).sum(dim=1) / real.sum(dim=1, keepdim=True)


def symbols(count=64, length=LENGTH):
    return torch.randint(1, VOCAB, (count, length))


def first_symbol(count=64):
    """Name the first symbol, which no plain average can do."""
    ids = symbols(count)
    return ids, ids[:, 0]


def padded(count=64):
    """The same, with 2 to 6 symbols and then padding."""
    ids, labels = first_symbol(count)
    return ids * (torch.arange(LENGTH) < torch.randint(2, LENGTH + 1, (count, 1))), labels


def left_padded(count=64):
    ids, _ = padded(count)
    ids = ids.flip(1)
    return ids, ids[range(count), (ids == PAD).sum(dim=1)]


def counting(count=64, length=LENGTH + 2):
    """Rows such as 5 6 7 1 2 3."""
    return (symbols(count, 1) + torch.arange(length)) % (VOCAB - 1) + 1


def loss_of(model, ids, labels, **options):
    return F.cross_entropy(model(ids).flatten(0, -2).float(), labels.flatten(), **options)


def trained(model, task, steps=100, lr=0.01, **options):
    """`task()` gives a batch of inputs and labels. The model is left in eval mode."""
    history = train(model, lambda m: loss_of(m, *task(), **options), steps=steps, lr=lr, label=None)
    model.final_loss = history.final_loss
    return model


def accuracy(model, task):
    ids, labels = task(500)
    return (model(ids).argmax(dim=-1) == labels).float().mean().item()


def generate(model, ids, count, position=-1, pick=lambda logits: logits.argmax(dim=-1)):
    for _ in range(count):
        ids = torch.cat([ids, pick(model(ids)[:, position])[:, None]], dim=1)
    return ids
