import { key } from "../api/key.ts";
import { forgetAll } from "../generate/history.ts";
import { resetTabStorage } from "../storage.ts";

/** What was typed or seen under the key goes with it, for the sake of a shared computer. */
function forget(): void {
  forgetAll();
  resetTabStorage();
  // This drops the rest: the scores, the catalogue, and each text field's own undo.
  location.reload();
}

export function ForgetKeyButton() {
  if (!key.value) return null;
  return (
    <button
      type="button"
      class="quiet"
      title="Also clears this tab's prompts and results, with no undo"
      onClick={forget}
    >
      Forget key
    </button>
  );
}
