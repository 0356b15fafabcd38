"""One provider that is switched on: a preset, with the operator's settings over it."""

from functools import lru_cache

from plugboard.catalog.presets import Preset, wire_of_package
from plugboard.catalog.profiles import build_profile
from plugboard.catalog.snapshot import Snapshot
from plugboard.catalog.variants import catalog_variants, named_variants
from plugboard.core.json import Json
from plugboard.core.model import Model, Price, Variant
from plugboard.core.profile import Profile, WireName
from plugboard.settings.providers import ModelSettings, ProviderSettings


class Provider:
    def __init__(
        self,
        id: str,
        settings: ProviderSettings,
        preset: Preset,
        keys: tuple[str, ...],
        snapshot: Snapshot,
    ) -> None:
        self.id, self.settings, self.preset, self.keys = id, settings, preset, keys
        self._preset_id, self._snapshot = settings.preset or id, snapshot
        # Bounded, since callers choose the names.
        self.model = lru_cache(maxsize=2048)(self._model)

    def model_names(self) -> list[str]:
        return sorted({*self._snapshot.models(self._preset_id), *self.settings.models})

    def _model(self, name: str) -> Model:
        """Any name works: the provider knows models that the catalog does not."""
        own = self.settings.models.get(name) or ModelSettings()
        upstream_id = own.id or name
        facts = self._snapshot.models(self._preset_id).get(upstream_id, {})
        wire, base_url = self._endpoint(upstream_id, facts)
        wire = own.wire or wire
        overrides = [
            p.model_dump(exclude_unset=True) for p in (self.settings.profile, own.profile) if p
        ]
        subject = {"provider": self._preset_id, "model": upstream_id, "wire": wire}
        profile = build_profile(subject, facts, overrides)
        limit = facts.get("limit", {})
        max_output = own.max_output_tokens or limit.get("output") or None
        return Model(
            id=f"{self.id}/{name}",
            provider=self.id,
            upstream_id=upstream_id,
            wire=wire,
            base_url=base_url,
            profile=profile,
            display_name=facts.get("name", name),
            variants=_variants(own, facts, profile, max_output),
            context_tokens=own.context_tokens or limit.get("input") or limit.get("context") or None,
            max_output_tokens=max_output,
            inputs=own.inputs or frozenset(facts.get("inputs", ())) or None,
            price=own.price or (Price.model_validate(facts["price"]) if "price" in facts else None),
            released=facts.get("release_date"),
            deprecated=facts.get("status") == "deprecated",
        )

    def _endpoint(self, upstream_id: str, facts: Json) -> tuple[WireName, str]:
        """Config wins, then the preset's rule for the model, the catalog's, and the preset."""
        listed = facts.get("provider", {})
        rule = next((e for e in self.preset.endpoints if e.model.search(upstream_id)), None)
        wire = self.settings.wire or (rule and rule.wire) or wire_of_package(listed.get("npm"))
        base_url = self.settings.base_url or (rule and rule.base_url) or listed.get("api")
        return wire or self.preset.wire or "openai-chat", base_url or self.preset.base_url or ""


def _variants(
    own: ModelSettings, facts: Json, profile: Profile, max_output: int | None
) -> dict[str, Variant]:
    listed = catalog_variants(facts, profile, max_output)
    if own.variants is None:
        return listed
    named = named_variants(own.variants, profile)
    return {
        name: Variant(name, body=body) if body else listed.get(name, named[name])
        for name, body in own.variants.items()
    }
