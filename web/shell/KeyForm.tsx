import { useEffect, useRef, useState } from "preact/hooks";
import { loadCatalogue } from "../api/catalogue.ts";
import { key, keyIsWanted } from "../api/key.ts";
import { Problem } from "../api/problem.ts";
import { Field } from "../forms/Field.tsx";
import { Form } from "../forms/Form.tsx";

export function KeyForm() {
  const [draft, setDraft] = useState("");
  const [refusal, setRefusal] = useState<string>();
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);

  const submit = async () => {
    // A header can carry nothing else.
    if (!/^[ -~]+$/.test(draft.trim())) return setRefusal("A key is one line of ASCII text.");
    key.value = draft.trim();
    await loadCatalogue();
    // This form goes, and would take the focus with it.
    if (!keyIsWanted.value) return document.querySelector("main")?.focus({ preventScroll: true });
    key.value = "";
    setRefusal("The server didn't accept this key.");
  };
  const problem = refusal ? { place: "key", problem: new Problem(refusal) } : undefined;
  return (
    <Form class="card gate" problem={problem} onSubmit={submit}>
      <h2>This server needs a key</h2>
      <Field
        label="API key"
        place="key"
        hint="It stays in this tab, and goes into no link or copied command."
      >
        {(control) => (
          <input
            {...control}
            ref={input}
            type="password"
            autocomplete="off"
            value={draft}
            onInput={(event) => setDraft(event.currentTarget.value)}
          />
        )}
      </Field>
      <button type="submit" class="primary">
        Use this key
      </button>
    </Form>
  );
}

export function ForgetKeyButton() {
  if (!key.value || keyIsWanted.value) return null;
  const forget = () => {
    key.value = "";
    // What the key has seen goes with it.
    location.reload();
  };
  return (
    <button type="button" class="quiet" onClick={forget}>
      Forget key
    </button>
  );
}
