<?xml version="1.0" encoding="UTF-8"?>
<!-- One block, a co-allocation or a graph of tasks. Add a ServiceDescriptionTerm for each task, and relate
     them with guarantees that hold p:After, p:Together or p:Window. -->
<wsag:Template xmlns:wsag="http://schemas.ggf.org/graap/2007/03/ws-agreement"
    xmlns:jsdl="http://schemas.ggf.org/jsdl/2005/11/jsdl"
    xmlns:posix="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
    xmlns:p="urn:parley:terms:1"
    xmlns:xs="http://www.w3.org/2001/XMLSchema"
    wsag:TemplateId="workflow">
  <wsag:Name>workflow</wsag:Name>
  <wsag:Context>
    <wsag:ServiceProvider>AgreementResponder</wsag:ServiceProvider>
    <wsag:TemplateId>workflow</wsag:TemplateId>
    <wsag:TemplateName>workflow</wsag:TemplateName>
  </wsag:Context>
  <wsag:Terms>
    <wsag:All>
      <wsag:ServiceDescriptionTerm wsag:Name="task" wsag:ServiceName="task">
        <jsdl:JobDefinition>
          <jsdl:JobDescription>
            <jsdl:Application>
              <posix:POSIXApplication>
                <posix:WallTimeLimit>3600</posix:WallTimeLimit>
              </posix:POSIXApplication>
            </jsdl:Application>
            <jsdl:Resources>
              <jsdl:TotalCPUCount><jsdl:Exact>1</jsdl:Exact></jsdl:TotalCPUCount>
            </jsdl:Resources>
          </jsdl:JobDescription>
        </jsdl:JobDefinition>
      </wsag:ServiceDescriptionTerm>
    </wsag:All>
  </wsag:Terms>
  <wsag:CreationConstraints>
    <wsag:Item wsag:Name="provider">
      <wsag:Location>/*/wsag:Context/wsag:ServiceProvider</wsag:Location>
      <wsag:ItemConstraint>
        <xs:enumeration value="AgreementResponder"/>
      </wsag:ItemConstraint>
    </wsag:Item>
    <wsag:Item wsag:Name="cores">
      <wsag:Location>//jsdl:TotalCPUCount/jsdl:Exact</wsag:Location>
      <wsag:ItemConstraint>
        <xs:minInclusive value="1"/>
        <xs:maxInclusive value="1000000000"/>
      </wsag:ItemConstraint>
    </wsag:Item>
    <wsag:Item wsag:Name="nodes">
      <wsag:Location>//jsdl:TotalResourceCount/jsdl:Exact</wsag:Location>
      <wsag:ItemConstraint>
        <xs:minInclusive value="1"/>
        <xs:maxInclusive value="1000000000"/>
      </wsag:ItemConstraint>
    </wsag:Item>
    <wsag:Item wsag:Name="wall time">
      <wsag:Location>//posix:WallTimeLimit</wsag:Location>
      <wsag:ItemConstraint>
        <xs:minInclusive value="1"/>
        <xs:maxInclusive value="315360000"/>
      </wsag:ItemConstraint>
    </wsag:Item>
  </wsag:CreationConstraints>
</wsag:Template>
