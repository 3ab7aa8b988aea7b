import { render } from "preact";
import { loadCatalogue } from "./api/catalogue.ts";
import { followLocation } from "./settings/link.ts";
import { App } from "./shell/App.tsx";

followLocation();
loadCatalogue();
render(<App />, document.body);
