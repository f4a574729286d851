// The Chromium that a test file shares.

import { execSync } from "node:child_process";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const browser = await chromium.launch({ executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim() });
after(() => browser.close());
