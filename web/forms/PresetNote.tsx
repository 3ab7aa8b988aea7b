import { findPreset } from "../settings/presets.ts";
import { change, settings } from "../settings/store.ts";
import { undoable } from "../settings/undo.ts";
import { Prose } from "./Prose.tsx";

const state = settings.generate;

/** Says what of the Generate form goes over the chosen preset's own settings. */
export function PresetNote() {
  const { context, chain, options } = state.value;
  const preset = findPreset(context.model);
  if (!preset) return null;
  const overrides = chain
    .flatMap(({ kind, drafts }) => (kind === "native" ? Object.entries(drafts) : []))
    .concat([["stop", options.stop]])
    .flatMap(([name, draft]) => (draft ? `\`${name}\`` : []));
  const clear = () =>
    change(state, {
      chain: chain.map((stage) => (stage.kind === "native" ? { ...stage, drafts: {} } : stage)),
      options: { ...options, stop: "" },
    });
  return (
    <div class="preset" role="note">
      <p>
        A preset of <b>{preset.presetOf}</b>. Its plugins run too, and its settings hold where a
        field is empty. The length and the seed are always this page's.
      </p>
      {overrides.length > 0 && (
        <p>
          <Prose text={`You override its ${overrides.join(", ")}. `} />
          <button
            type="button"
            class="quiet"
            onClick={() => undoable("using the preset's settings", clear)}
          >
            Use the preset's
          </button>
        </p>
      )}
    </div>
  );
}
