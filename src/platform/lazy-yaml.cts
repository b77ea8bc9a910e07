// A require, unlike an import(), is both lazy and synchronous: templates are read inside transactions.
export = (): typeof import("yaml") => require("yaml");
