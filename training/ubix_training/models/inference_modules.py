"""The modules that are exported as ``ensemble.onnx`` and ``pooling.onnx``."""

from collections import defaultdict
from typing import cast

import torch
from torch import Tensor, nn

from ubix_engine.model.sampling import BUILT_IN_POOLINGS
from ubix_training.fitting.evidential import compute_vacuity
from ubix_training.models.head import MilHead
from ubix_training.models.layers import use_dropout_mask
from ubix_training.models.member import EnsembleMember


class EnsembleModule(nn.Module):
    """Runs all members on each band, and returns the fields of :class:`ubix_engine.model.scores.Scores` that apply."""

    def __init__(self, members: list[EnsembleMember], has_other_disease: bool) -> None:
        super().__init__()
        self.members, self.has_other_disease = nn.ModuleList(members), has_other_disease

    def forward(self, bands: Tensor, dropout_mask: Tensor | None = None) -> dict[str, Tensor]:
        members, outputs = cast(list[EnsembleMember], self.members), defaultdict(list)
        trunks, branches = zip(
            *(each.backbone.split_stages(each.recipe.shared_stages) for each in members), strict=True
        )
        with use_dropout_mask(dropout_mask):
            trunk_features = trunks[0](bands)
            for member, branch in zip(members, branches, strict=True):
                for name, value in self._run_heads(member, branch(trunk_features)).items():
                    outputs[name].append(value)
        stacked = {name: torch.stack(values, dim=1) for name, values in outputs.items()}
        return {name: each if name in ("logits", "embeddings") else each.mean(1) for name, each in stacked.items()}

    def _run_heads(self, member: EnsembleMember, maps: Tensor) -> dict[str, Tensor]:
        recipe, head, features = member.recipe, member.head, member.pool_features(maps)
        embeddings, flags = head.embed(features), member.flags(features)
        instance_logits = head.compute_instance_logits(embeddings)
        outputs = {"logits": head.to_softmax_input(instance_logits)}
        if self.has_other_disease:
            outputs["other_disease"] = flags[:, 0].sigmoid()
        if recipe.artifacts:
            outputs |= {"artifact": flags[:, 1].sigmoid(), "artifact_kind": flags[:, 2:].softmax(1)}
        if recipe.pools_logits:
            outputs["evidence"] = member.compute_evidence_maps(maps)
        if recipe.evidential:
            outputs["vacuity"] = compute_vacuity(head.compute_instance_evidence(features, instance_logits))
        if recipe.pooling not in BUILT_IN_POOLINGS:
            outputs["embeddings"] = embeddings
        return outputs


class PoolingModule(nn.Module):
    """Maps one volume's embeddings (B-scan, member, width) to each member's pooled logits (member, stage)."""

    def __init__(self, members: list[EnsembleMember]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(member.head for member in members)

    def forward(self, embeddings: Tensor) -> dict[str, Tensor]:
        heads = enumerate(cast(list[MilHead], self.heads))
        return {"logits": torch.cat([head.to_softmax_input(head.pooling(embeddings[None, :, i])) for i, head in heads])}
