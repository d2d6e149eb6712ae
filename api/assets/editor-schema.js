// What may stand at a place in a workflow, for completion and for the forms.

import { at, isObject, read } from "./editor-yaml.js";

/**
 * What `pages/editor/vocabulary.rs` sends.
 * @typedef {object} Vocabulary
 * @property {Record<string, any>} definitions
 * @property {Record<string, { settings: any, connectionType: string | null }>} plugins
 * @property {Record<string, string>} connections the type of each
 * @property {string[]} workflows
 * @property {string[]} pools
 * @property {string[]} calendars
 * @property {string[]} secrets
 * @property {string[]} variables
 */

/**
 * A schema, with its references and alternatives written out. A list's items count as the list.
 * @typedef {object} Shape
 * @property {Set<string>} types
 * @property {Record<string, any>} properties
 * @property {any} others the schema of a key that is not among the `properties`
 * @property {string[]} required
 * @property {string[]} choices
 * @property {string} description
 * @property {any} default
 */

/** A workflow as far as it can be read, with what its namespace offers. */
export class Outline {
  /**
   * @param {Vocabulary} vocabulary
   * @param {any} workflow
   * @param {Record<string, string>} includes the texts of the included files
   */
  constructor(vocabulary, workflow, includes) {
    this.vocabulary = vocabulary;
    this.workflow = workflow;
    /** The workflow, and then what it includes. */
    this.documents = [workflow, ...Object.values(includes).map((text) => read(text, true))];
  }

  /** @param {string} key */
  keysOf(key) {
    return this.documents.map((it) => at(it, [key])).flatMap((map) => (isObject(map) ? Object.keys(map) : []));
  }

  /**
   * A task's own keys, and then those that it takes from templates and from `defaults`, strongest first.
   * @param {string[]} path to the task or the template
   * @returns {any[]}
   */
  layers(path) {
    const [layers, seen] = [/** @type {any[]} */ ([]), new Set()];
    const add = (/** @type {any} */ keys) => {
      layers.push(keys);
      for (const name of [at(keys, ["extends"]) ?? []].flat().reverse()) {
        if (seen.has(name)) continue;
        seen.add(name);
        add(this.documents.map((it) => at(it, ["templates", name])).find(Boolean));
      }
    };
    add(at(this.workflow, path));
    return [...layers, ...this.documents.map((it) => at(it, ["defaults"]))];
  }

  /**
   * @param {string[]} path to the task or the template
   * @returns {string | undefined}
   */
  pluginOf(path) {
    const pluginIn = (/** @type {any} */ keys) => at(keys, ["uses"]) || (at(keys, ["run"]) !== undefined && "shell");
    return this.layers(path).map(pluginIn).find(Boolean);
  }

  /**
   * @param {string[]} path
   * @returns {Shape}
   */
  shapeAt(path) {
    const depth = taskDepth(path);
    let shape = this.#shape(this.vocabulary.definitions.workflow);
    for (const [index, key] of path.entries()) {
      const isWith = depth > 0 && index === depth && key === "with";
      const schema = isWith ? this.#settings(path.slice(0, depth)) : at(shape.properties, [key]);
      shape = this.#shape(schema ?? shape.others);
    }
    return shape;
  }

  /**
   * The things in this workflow or its namespace that a value may name.
   * @param {string[]} path
   * @returns {string[]}
   */
  namesAt(path) {
    const { connections, workflows, pools, calendars, secrets, plugins } = this.vocabulary;
    const depth = taskDepth(path);
    const ofType = (/** @type {(type: string) => boolean} */ fits) =>
      Object.keys(connections).filter((name) => fits(connections[name]));
    const place = `${depth > 0 ? "task" : ""}/${path.slice(depth).join("/")}`;
    switch (place.replace(/^task\/secrets\/.*/, "task/secrets/*")) {
      case "task/needs":
      case "task/artifacts_from":
        return this.keysOf("tasks").filter((name) => name !== path[1]);
      case "task/extends":
        return this.keysOf("templates");
      case "task/with/connection": {
        const wanted = plugins[this.pluginOf(path.slice(0, depth)) ?? ""]?.connectionType;
        return ofType((type) => !wanted || type === wanted);
      }
      case "task/connections":
      case "/alerts":
      case "/alerts/connection":
        return ofType(() => true);
      case "task/pool":
        return pools;
      case "/calendar":
        return calendars;
      case "/after":
      case "task/workflow":
      case "task/workflow/name":
      case "task/wait_for":
      case "task/wait_for/workflow":
        return workflows;
      case "task/secrets/*":
      case "/webhook/signature":
      case "/webhook/token":
        return secrets;
      case "/timezone":
      case "/schedule/timezone":
        return Intl.supportedValuesOf("timeZone");
      default:
        return [];
    }
  }

  /** What a template may read. */
  templateNames() {
    /** @type {(map: string, key: string) => string} */
    const member = (map, key) => (/^[A-Za-z_]\w*$/.test(key) ? `${map}.${key}` : `${map}['${key}']`);
    const ofTask = (/** @type {string} */ name) =>
      ["outputs", "succeeded", "failed"].map((key) => `${member("tasks", name)}.${key}`);
    return [
      ...["run.date", "run.scheduled_at", "run.id", "workflow", "task", "item"],
      ...[...this.keysOf("params"), ...this.keysOf("typed_params")].map((name) => member("params", name)),
      ...this.vocabulary.variables.map((name) => member("vars", name)),
      ...this.keysOf("tasks").flatMap(ofTask),
    ];
  }

  /** @param {string[]} path to the task */
  #settings(path) {
    const plugin = at(this.vocabulary.plugins, [this.pluginOf(path) ?? ""]);
    const connection = plugin?.connectionType ? { connection: { type: "string" } } : {};
    return { ...plugin?.settings, type: "object", properties: { ...connection, ...plugin?.settings.properties } };
  }

  /** @param {any} schema */
  #shape(schema) {
    /** @type {Shape} */
    const shape = {
      types: new Set(),
      properties: {},
      others: undefined,
      required: [],
      choices: [],
      description: "",
      default: schema?.default,
    };
    const add = (/** @type {any} */ part) => {
      if (!isObject(part)) return;
      shape.description ||= part.description ?? "";
      const choices = [...(part.enum ?? []), part.const ?? null].filter((it) => it !== null).map(String);
      shape.choices.push(...choices.filter((it) => !shape.choices.includes(it)));
      const types = [part.type ?? []].flat().filter((type) => type !== "null");
      for (const type of choices.length > 0 ? [] : types) shape.types.add(type);
      Object.assign(shape.properties, part.properties);
      shape.others ||= part.additionalProperties;
      shape.required.push(...(part.required ?? []));
      const referred = part.$ref && at(this.vocabulary, part.$ref.split("/").slice(1));
      [referred, part.items, ...(part.anyOf ?? []), ...(part.oneOf ?? [])].forEach(add);
    };
    add(schema);
    return shape;
  }
}

/**
 * How many of the path's keys lead to a task, or to something with a task's keys. 0 if it is outside any.
 * @param {string[]} path
 */
export function taskDepth([first, second]) {
  if (first === "defaults") return 1;
  return (first === "tasks" || first === "templates") && second !== undefined ? 2 : 0;
}
