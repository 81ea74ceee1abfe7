// Which screen is shown, and what all screens share: the header, the rules and the keyboard.

import { api, button, el, warn } from "./dom.js";
import { Game } from "./game.js";
import { Setup } from "./setup.js";
import { Viewer } from "./viewer.js";
import { switchLanguage, t } from "./words.js";

const dialog = document.querySelector("dialog");

function asBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

class App {
  async start() {
    this.options = await api("options");
    this.setup = new Setup(this);
    this.drawHeader();
    const { record, seat, round } = this.options;
    // The tab remembers only the table's key, so a reload finds the game on the server.
    const { frames } = sessionStorage.table ? await api(`tables/${sessionStorage.table}`) : { frames: [] };
    if (frames.length) await this.sit(sessionStorage.table, frames);
    else this.open(record ? await new Viewer(this, { record, seat, round }).load() : this.setup);
  }

  open(screen) {
    this.screen = screen;
    screen.draw();
  }

  sit(key, frames) {
    sessionStorage.table = key;
    this.screen = new Game(this, key);
    return this.screen.play(frames);
  }

  async deal(settings) {
    const { table, frames } = await api("tables", "POST", settings);
    await this.sit(table, frames);
  }

  async review(blob, game) {
    if (blob) this.open(await new Viewer(this, { record: await asBase64(blob) }, game).load());
  }

  async leave() {
    if ((this.screen.game ?? this.screen).isUnderWay && !confirm(t("leave"))) return;
    const { table } = sessionStorage;
    delete sessionStorage.table;
    this.open(this.setup);
    if (table) await api(`tables/${table}`, "DELETE");
  }

  showRules() {
    const parts = Object.keys(this.options.variants).map((name) => [el("h3", {}, t(name)), el("p", {}, t(`${name}Rules`))]);
    const close = button("close", t("close"), () => dialog.close());
    dialog.replaceChildren(el(".bar", {}, el("h2", {}, t("rules")), close), ...parts.flat(), el("small", {}, t("owner")));
    dialog.showModal();
  }

  drawHeader() {
    const translate = () => {
      switchLanguage();
      this.drawHeader();
      this.screen.notice = null;
      this.screen.draw();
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
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  warn(event.reason.message);
});
addEventListener("keydown", (event) => {
  const isTaken = dialog.open || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select");
  if (!isTaken) app.screen?.key?.(event.key.toLowerCase());
});
app.start();
