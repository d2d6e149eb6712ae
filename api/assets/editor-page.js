// What the editor's modules share: the page, its texts, and the libraries.

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {T}
 */
export function find(selector, within = document) {
  return /** @type {T} */ (within.querySelector(selector));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} id of a `<template>` */
export function copyOf(id) {
  const template = /** @type {HTMLTemplateElement} */ (document.getElementById(id));
  return find(":first-child", document.importNode(template.content, true));
}

/**
 * Gives a list these values after its first option, and keeps the chosen one.
 * @param {HTMLSelectElement} select
 * @param {string[]} values
 */
export function offer(select, values) {
  const [first, ...old] = select.options;
  if (old.length === values.length && old.every((option, index) => option.value === values[index])) return;
  const chosen = select.value;
  select.replaceChildren(first, ...values.map((value) => new Option(value, value)));
  select.value = values.includes(chosen) ? chosen : "";
}

export const page = /** @type {Record<string, string>} */ (find("#editor").dataset);
/** The texts for people, in their language. */
export const words = /** @type {Record<string, string>} */ (find("#words").dataset);
/** What vendor/source/exports.js lists. The page's address for it has the digest that lets a browser keep it. */
export const library = await import(page.librariesUrl);
