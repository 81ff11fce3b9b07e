"""Every group of members. To add one, write its module and give it a line here."""

from billhook.core.members.base import Members
from billhook.core.members.events.members import EventMembers
from billhook.core.members.knn.neighbours import Neighbours
from billhook.core.members.mlp.nets import Nets
from billhook.core.members.text.scorers import Scorers
from billhook.core.members.text.svm import Svm
from billhook.core.members.trees.chunk_trees import ChunkTrees
from billhook.core.members.trees.forest import Forest

GROUPS: list[type[Members]] = [
    Scorers,
    Svm,
    EventMembers,
    Neighbours,
    Nets,
    Forest,
    ChunkTrees,
]

KINDS = {kind.name: kind for group in GROUPS for kind in group.kinds}
