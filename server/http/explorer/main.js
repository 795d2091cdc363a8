// core/ has the state and the API, data/ the feeds and writes, picture/ the canvases and tools, and panels/ the rest.

import { startAddress } from "./core/address.js";
import { startTheme } from "./core/theme.js";
import { startToast } from "./core/toast.js";
import { startCatalog } from "./data/catalog.js";
import { startLive } from "./data/live.js";
import { startPoints } from "./data/points.js";
import { startSampler } from "./data/sampler.js";
import { startSearch } from "./data/search.js";
import { startZones } from "./data/zones.js";
import { startCard } from "./panels/card.js";
import { startChart } from "./panels/chart.js";
import { startFilter } from "./panels/filter.js";
import { startHeader } from "./panels/header.js";
import { startLayers } from "./panels/layers.js";
import { startNotices } from "./panels/notices.js";
import { startQuery } from "./panels/query.js";
import { startResults } from "./panels/results.js";
import { startShortcuts } from "./panels/shortcuts.js";
import { startTally } from "./panels/tally.js";
import { startFraming } from "./picture/framing.js";
import { startStage } from "./picture/stage.js";
import { startTools } from "./picture/tools.js";
import { startView } from "./picture/view.js";

startTheme();
startToast();
startAddress();

startSampler();
startLive();
startSearch();
startZones();
startPoints();

// Views are told in this order, so the projection and the camera are settled before anything is drawn.
startView();
startFraming();
startStage();
startTools();

startHeader();
startNotices();
startLayers();
startFilter();
startQuery();
startResults();
startChart();
startTally();
startCard();
startShortcuts();

startCatalog();
