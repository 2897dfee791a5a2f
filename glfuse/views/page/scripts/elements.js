// Making elements and writing numbers. Text only ever becomes text nodes, never markup.
"use strict";

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replaces an element's children. Lists are flattened, and what is absent is left out. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/** `html("span.a.b", {title: "x"}, "text")`; the attributes may be left out. */
function maker(create) {
  return (selector, ...rest) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    element.classList.add(...classes.filter(Boolean));
    const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
    return filled(element, attributes, rest);
  };
}

const html = maker((tag) => document.createElement(tag));
const svg = maker((tag) => document.createElementNS(byId("graph").namespaceURI, tag));

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const digits = (value, count = 3) => String(Number(value.toPrecision(count)));
const whole = (count) => count.toLocaleString("en-US");

function counted(count, noun) {
  const plural = noun + (noun.endsWith("ch") ? "es" : "s");
  return `${whole(count)} ${count === 1 ? noun : plural}`;
}

function formatBytes(count) {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, s]) => count >= s) ?? ["B", 1];
  return `${digits(count / size)} ${unit}`;
}

const formatCount = (count) => count.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

function formatTime(ms) {
  return ms < 1 ? `${digits(ms * 1e3)} µs` : `${digits(ms)} ms`;
}

function formatError(value) {
  const error = Number(value);
  if (!Number.isFinite(error)) return "∞";
  return error === 0 || (error >= 0.01 && error < 1e3) ? digits(error, 2) : error.toExponential(1);
}
