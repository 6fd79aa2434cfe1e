// The tab.
