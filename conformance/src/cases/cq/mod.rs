//! Completion queues and their channels.

groups!(creation, polling, arming, solicited);
