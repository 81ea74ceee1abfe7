// Which screen is shown, and what all screens share: the header, the rules and the keyboard.
//
// A tab remembers its table's key and its place in the viewer, so that a reload finds both.
// The browser remembers the latest table, so that a new tab can offer it.

import { api, explained, refusal } from "./api.js";
import { button, el, warn } from "./dom.js";
import { Game } from "./game.js";
import { dropRepeats } from "./input.js";
import { Setup } from "./setup.js";
import { Viewer } from "./viewer.js";
import { switchLanguage, t } from "./words.js";

const dialog = document.querySelector("dialog");
const GENERAL_RULES = ["deck", "fitting", "turn", "scoring"];

class App {
  async start() {
    this.drawHeader();
    this.options = await api("options");
    this.setup = new Setup(this);
    const { record_key: key, record_name: name, seat, round } = this.options;
    const { table, viewer, started } = sessionStorage;
    sessionStorage.started = key;
    try {
      if (key && key !== started) await this.view({ key, name, seat, round });
      else if (viewer) await this.view(JSON.parse(viewer));
      else if (table) await this.sit(table);
    } finally {
      if (!this.screen) await this.showSetup();
    }
  }

  open(screen) {
    delete sessionStorage.viewer;
    this.screen = screen;
    screen.draw();
  }

  async showSetup() {
    this.open(this.setup);
    const { table } = localStorage;
    const frame = table && (await api(`tables/${table}`)).frames.at(-1);
    this.setup.running = frame && !frame.match.winners.length ? table : null;
    if (this.screen === this.setup && table) this.setup.draw();
  }

  async sit(key, frames) {
    frames ??= (await api(`tables/${key}`)).frames;
    if (!frames.length) return this.lose();
    warn();
    sessionStorage.table = localStorage.table = key;
    delete sessionStorage.viewer;
    this.screen = new Game(this, key);
    return this.screen.play(frames);
  }

  async lose() {
    delete sessionStorage.table;
    warn(t("tableGone"));
    await this.showSetup();
  }

  async deal(settings) {
    const { table, frames } = await api("tables", "POST", settings);
    this.sit(table, frames); // not awaited: the opponents' first moves take their time
  }

  async review(file, table) {
    try {
      if (file.size > this.options.most_bytes) throw refusal("tooLarge", { values: [file.name, this.options.most_bytes / 1e6] });
      await this.view({ ...(await api("records", "POST", file)), name: file.name, table });
    } catch (error) {
      warn(...explained(error, file.name));
    }
  }

  async view(place) {
    const viewer = new Viewer(this, place);
    try {
      await viewer.fetchFrames();
    } catch (error) {
      return warn(...explained(error, place.name));
    }
    warn();
    this.open(viewer);
    viewer.advise();
  }

  async leave() {
    const { table } = sessionStorage;
    const frame = table && (await api(`tables/${table}`).catch(() => null))?.frames.at(-1);
    if (frame && !frame.match.winners.length && !confirm(t("leave"))) return;
    delete sessionStorage.table;
    warn();
    this.setup.running = null;
    this.open(this.setup);
    if (table) await api(`tables/${table}`, "DELETE");
    if (this.screen === this.setup && localStorage.table !== table) await this.showSetup();
  }

  showRules() {
    const part = (name) => [el("h3", {}, t(name)), el("p", {}, t(`${name}Rules`))];
    const parts = [...GENERAL_RULES, ...Object.keys(this.options.variants)].flatMap(part);
    const close = button("close", t("close"), () => dialog.close());
    dialog.replaceChildren(el(".bar", {}, el("h2", {}, t("rules")), close), ...parts, el("small", {}, t("owner")));
    dialog.showModal();
  }

  drawHeader() {
    const translate = () => {
      switchLanguage();
      warn();
      this.drawHeader();
      this.screen?.draw();
      document.getElementById("language").focus();
    };
    document.querySelector("nav").replaceChildren(
      button("new", t("newGame"), () => this.leave()),
      button("rules", t("rules"), () => this.showRules()),
      button("language", t("language"), translate),
    );
  }
}

const app = new App();
dropRepeats();
document.getElementById("alert").onclick = () => warn();
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  warn(...explained(event.reason));
});
addEventListener("keydown", (event) => {
  const isTaken = dialog.open || event.ctrlKey || event.metaKey || event.altKey;
  if (!isTaken && app.screen?.key?.(event.key.toLowerCase(), event.repeat)) event.preventDefault();
});
addEventListener("focus", () => app.screen?.catchUp?.());
app.start();
