// Building the page. Text is only ever added as text.

export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = ["svg", "polyline", "line", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "vars") Object.entries(value).forEach(([k, v]) => node.style.setProperty(`--${k}`, v));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(3).filter((child) => child !== false && child != null));
  return node;
}

export const button = (id, label, onclick, more = {}) =>
  el("button", { id, type: "button", onclick, ...more }, label);

/** A labelled menu. `choices` are [value, label] pairs. */
export function menu(id, label, choices, chosen, onchange, note) {
  const options = choices.map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  const change = (event) => onchange(choices[event.target.selectedIndex][0]);
  return el("label", {}, el("span", {}, label), el("select", { id, onchange: change }, options), note && el("small", {}, note));
}

/** Replace the screen, and leave the keyboard's focus where it was. */
export function show(name, ...children) {
  const main = document.querySelector("main");
  const focused = document.activeElement.id;
  main.className = name;
  main.replaceChildren(...children.filter(Boolean));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

export const warn = (...parts) => document.getElementById("alert").replaceChildren(...parts.filter(Boolean));
export const speak = (text) => (document.getElementById("spoken").textContent = text);
export const range = (count) => [...Array(count).keys()];
