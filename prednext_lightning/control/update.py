"""TD3's losses (Fujimoto et al. 2018), and that of the proxy target (Xu et al., arXiv 2505.24161)."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning.control.replay import Transitions


def critic_loss(
    critics: Iterable[nn.Module],
    targets: Iterable[nn.Module],
    batch: Transitions,
    next_actions: Tensor,
    discount: float,
) -> Tensor:
    """The sum of each critic's squared distance from `r + γ min Q'(s', a')`."""
    with torch.no_grad():
        following = torch.cat([batch.next_observations, next_actions], dim=1)
        value = torch.minimum(*(target(following) for target in targets))
        wanted = torch.addcmul(batch.rewards, batch.continues, value, value=discount)
    taken = torch.cat([batch.observations, batch.actions], dim=1)
    first, second = (F.mse_loss(critic(taken), wanted) for critic in critics)
    return first + second


def actor_loss(actor: nn.Module, critic: nn.Module, observations: Tensor) -> Tensor:
    """`-Q(s, π(s))`."""
    return -critic(torch.cat([observations, actor(observations)], dim=1)).mean()


def proxy_loss(proxy: nn.Module, actor: nn.Module, observations: Tensor) -> Tensor:
    """How far the proxy's actions are from the actor's."""
    with torch.no_grad():
        wanted = actor(observations)
    return F.mse_loss(proxy(observations), wanted)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    """One step on `loss`, with gradients for this optimiser's parameters alone."""
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
    return loss.detach()
