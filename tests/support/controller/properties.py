"""What a build's `properties` step left in its job's configuration, in the simulator's form."""

import re
from xml.etree import ElementTree


def read_properties(api, job_path):
    # Python's parser knows only XML 1.0, and Jenkins declares 1.1.
    text = re.sub(rb"^<\?xml.*?\?>", b"", api.get(f"{job_path}config.xml").content)
    properties = ElementTree.fromstring(text).find("properties")
    definitions = properties.findall("hudson.model.ParametersDefinitionProperty/parameterDefinitions/*")
    return {
        "parameters": {each.findtext("name"): {"description": each.findtext("description")} for each in definitions},
        "triggers": [{"spec": trigger.findtext("spec")} for trigger in properties.findall("*/triggers/*")],
        "discarder": _discarder(properties.find("jenkins.model.BuildDiscarderProperty/strategy")),
    }


def _discarder(strategy):
    if strategy is None:
        return None
    return {f"{limit.tag}Str": limit.text for limit in strategy if limit.text.isdecimal()}
